# A worker, for a CPU or a GPU: torch brings its own CUDA. Build it from the repository's root.
# docs/running.md shows how to choose a build of torch, and how to add a team's packages.
FROM python:3.12-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap \
    && rm -rf /var/lib/apt/lists/*
RUN pip install --no-cache-dir uv
RUN useradd --uid 10001 --create-home catalog && install -d -o catalog /files
ARG TORCH=torch
ARG TORCH_BACKEND=
RUN --mount=target=/source cd /source \
    && uv venv /opt/catalog \
    && CATALOG_DASHBOARD=skip uv pip install --python /opt/catalog --compile-bytecode \
        --no-cache ${TORCH_BACKEND:+--torch-backend=$TORCH_BACKEND} "$TORCH" ".[timm,hf,mlflow,s3]"
# GKE mounts the driver here, and leaves these paths to the image.
ENV PATH=/opt/catalog/bin:$PATH:/usr/local/nvidia/bin LD_LIBRARY_PATH=/usr/local/nvidia/lib64
USER 10001
WORKDIR /home/catalog
CMD ["catalog", "worker", "--device", "cpu"]
