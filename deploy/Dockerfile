# Build from the top of the repository: docker build -f deploy/Dockerfile -t treevote .
# Any Debian-like base will do whose python3 is 3.11 or later and has venv.
ARG BASE_IMAGE=python:3.13-slim
FROM ${BASE_IMAGE}

# A new volume takes its owner and mode from the folder that it covers.
RUN useradd --uid 10001 --user-group --home-dir /var/lib/treevote --no-create-home --shell /usr/sbin/nologin treevote \
 && install --directory --owner treevote --group treevote --mode 700 /var/lib/treevote /run/treevote

# These come early, since some storage drivers scan the whole image at every step.
ENV PATH=/opt/treevote/bin:$PATH TREEVOTE_STATE=/var/lib/treevote
VOLUME /var/lib/treevote
EXPOSE 7440 7441 7480
HEALTHCHECK --interval=30s --timeout=20s --start-period=60s CMD ["treevote", "health"]
ENTRYPOINT ["treevote"]
CMD ["--help"]

# The libraries have a layer of their own, which a change to treevote leaves in the cache.
COPY deploy/constraints.txt deploy/sample_data.py /usr/share/treevote/
RUN cd /usr/share/treevote \
 && python3 -m venv /opt/treevote \
 && pip install --no-cache-dir --only-binary :all: --requirement constraints.txt \
 && python sample_data.py \
 && chmod 644 ./*

COPY . /usr/src/treevote
RUN pip install --no-cache-dir --constraint /usr/share/treevote/constraints.txt /usr/src/treevote
USER 10001:10001
