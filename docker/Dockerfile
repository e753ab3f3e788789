# Two images: `server`, which is also the Ray head's, and `worker`. Build from the clone's root.
FROM python:3.14-slim-trixie AS python

FROM python AS installer
RUN pip install --no-cache-dir uv==0.14.1

# Ray wants the same Python and Ray on every node, so both images start from this layer.
FROM python AS dependencies
ENV UV_SYSTEM_PYTHON=1 UV_NO_CACHE=1 UV_COMPILE_BYTECODE=1 \
    KIT_HOME=/data RAY_USAGE_STATS_ENABLED=0
# The root is read-only at run time, so all bytecode is compiled now. The base image has none.
RUN python -m compileall -q -x /test/ /usr/local/lib/python3.14
# A new volume takes the owner of the folder that it covers.
RUN useradd --uid 10001 --home-dir /tmp kit \
    && install -d -o kit -g kit /data /data/server /secrets/database /secrets/ray
RUN --mount=from=installer,source=/usr/local/bin/uv,target=/usr/local/bin/uv \
    --mount=source=pyproject.toml,target=/src/pyproject.toml \
    echo torch > /tmp/excluded \
    && uv pip install -r /src/pyproject.toml --extra postgres --extra ray --excludes /tmp/excluded \
    && rm /tmp/excluded

FROM dependencies AS worker
# g++ is for torch.compile; Python's headers come with the base image.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends bubblewrap g++ \
    && rm -rf /var/lib/apt/lists/*
# PyPI's torch brings CUDA's libraries, and NVIDIA's runtime mounts the driver.
ARG TORCH=2.16.0
RUN --mount=from=installer,source=/usr/local/bin/uv,target=/usr/local/bin/uv \
    uv pip install "torch==${TORCH}"
RUN --mount=from=installer,source=/usr/local/bin/uv,target=/usr/local/bin/uv \
    --mount=target=/src \
    uv pip install --no-deps /src
USER 10001:10001

FROM dependencies AS server
RUN --mount=from=installer,source=/usr/local/bin/uv,target=/usr/local/bin/uv \
    --mount=target=/src \
    uv pip install --no-deps /src
COPY docker/make-secrets.sh /usr/local/bin/make-secrets
USER 10001:10001
