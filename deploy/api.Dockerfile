# The API and its dashboard, without torch. Build it from the repository's root.
FROM python:3.12-slim AS build
RUN pip install --no-cache-dir uv
WORKDIR /source
COPY . .
RUN uv venv /opt/catalog \
    && CATALOG_DASHBOARD=require uv pip install --python /opt/catalog --compile-bytecode \
        --override deploy/without-torch.txt ".[s3]"

FROM python:3.12-slim
RUN useradd --uid 10001 --create-home catalog && install -d -o catalog /files
COPY --from=build /opt/catalog /opt/catalog
ENV PATH=/opt/catalog/bin:$PATH
USER 10001
WORKDIR /home/catalog
EXPOSE 8474
CMD ["python", "-P", "-m", "catalog_api", "--host", "0.0.0.0", "--port", "8474"]
