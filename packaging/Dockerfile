# This image is not built in CI. Its context is the unpacked package:
#   docker build -t freshet -f packaging/Dockerfile .
FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --create-home --home-dir /var/lib/freshet freshet
COPY . /opt/freshet
ENV PATH=/opt/freshet/bin:$PATH
USER freshet
WORKDIR /var/lib/freshet
VOLUME /var/lib/freshet
EXPOSE 8030 9123
# A container's ports are beyond loopback, so this file must name users, or allow there to be none.
ENTRYPOINT ["freshet"]
CMD ["server", "--config", "/etc/freshet/server.yaml", "-Ddata.dir=/var/lib/freshet/data", "-Dhttp.listener=0.0.0.0:8030"]
