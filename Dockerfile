# `ppdm run --on docker` reads its base image from the next line too.
FROM python:3.15-slim
COPY pyproject.toml README.md Dockerfile /source/
COPY brokers /source/brokers
COPY ppdm_net /source/ppdm_net
# A new volume takes its owner from the directory on which it is mounted.
RUN pip install --no-cache-dir '/source[database,dp,stats]' \
    && install -d -o 65534 -g 65534 /site /home/ppdm /roles/broker /roles/server /roles/party-1 /roles/party-2 /roles/party-3
COPY --chown=65534:65534 scripts/compose-setup.sh /source/
USER 65534:65534
WORKDIR /home/ppdm
ENTRYPOINT ["ppdm"]
