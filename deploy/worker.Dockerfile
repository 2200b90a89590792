# A worker, for a CPU or a GPU: torch brings its own CUDA. Build it from the repository's root.
# For a team's own packages, start from this image and `uv pip install --python /opt/catalog` them.
FROM python:3.12-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap \
    && rm -rf /var/lib/apt/lists/*
RUN pip install --no-cache-dir uv
RUN useradd --uid 10001 --create-home catalog && install -d -o catalog /files
RUN --mount=target=/source cd /source \
    && uv venv /opt/catalog \
    && CATALOG_DASHBOARD=skip uv pip install --python /opt/catalog --compile-bytecode \
        --no-cache ".[timm,hf,s3]"
ENV PATH=/opt/catalog/bin:$PATH
USER 10001
WORKDIR /home/catalog
CMD ["catalog", "worker", "--device", "cpu"]
