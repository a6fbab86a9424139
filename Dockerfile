# Any Debian-based image with Python 3.11 or later, its headers and its venv module.
ARG BASE_IMAGE=python:3.11-slim-bookworm

FROM ${BASE_IMAGE} AS build
RUN apt-get update && apt-get install --yes --no-install-recommends g++
# For example "--no-index --find-links /wheels", where no package index can be reached.
ARG PIP_OPTIONS=""
COPY . /source
# The extension is optional to pip, so import it: a failed compile must fail the build.
RUN python3 -m venv /opt/shapewire \
    && /opt/shapewire/bin/pip install --no-cache-dir ${PIP_OPTIONS} \
        --constraint /source/constraints.txt "/source[server,stores,images,keras]" \
    && /opt/shapewire/bin/python -c "import shapewire_server.server"

FROM ${BASE_IMAGE}
COPY --from=build /opt/shapewire /opt/shapewire
# A new volume that is mounted here takes this folder's owner and mode.
RUN install -d -m 700 -o 10001 -g 10001 /queues
VOLUME /queues
RUN install -d -m 700 -o 10001 -g 10001 /cache
# The server will not start on this address until it has tokens, mutual TLS,
# or SHAPEWIRE_ALLOW_UNAUTHENTICATED. Tokens need TLS, or SHAPEWIRE_PRIVATE_NETWORK.
ENV PATH=/opt/shapewire/bin:${PATH} \
    SHAPEWIRE_LISTEN=0.0.0.0:50051 \
    SHAPEWIRE_QUEUE_DIR=/queues \
    OPENBLAS_NUM_THREADS=1
USER 10001:10001
EXPOSE 50051
HEALTHCHECK --interval=10s --timeout=8s --start-period=10s CMD ["shapewire", "health"]
ENTRYPOINT ["shapewire"]
CMD ["serve"]
