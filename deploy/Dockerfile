# One image for every role, so that all versions agree. From the top of the checkout:
#   docker build -f deploy/Dockerfile -t swarmcluster .
FROM python:3.11-slim

COPY . /tmp/source
# bokeh draws Dask's dashboard.
RUN pip install --no-cache-dir "/tmp/source[s3]" "bokeh>=3.1" && rm -r /tmp/source \
    && useradd --create-home --uid 1000 swarm \
    && install -d -o swarm /data /state

# The packages' folders are read-only to this user, so compiled kernels go elsewhere, and so does
# the copy that Prefect makes of its UI.
ENV NUMBA_CACHE_DIR=/state/numba \
    PREFECT_HOME=/state/prefect \
    PREFECT_UI_STATIC_DIRECTORY=/state/prefect-ui \
    PREFECT_SERVER_ANALYTICS_ENABLED=false \
    DO_NOT_TRACK=1
USER swarm
WORKDIR /data
CMD ["swarmcluster", "--help"]
