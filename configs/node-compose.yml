# A site's node. docs/nodes.md says how to start it.
name: ppdm-node

services:
  node:
    build: ..
    command: node federation.toml --name ${PPDM_NAME:?set it to the name of the site}
    user: ${PPDM_USER:?set it to the user ID that owns the directory}
    working_dir: /site
    volumes: ["${PPDM_DIRECTORY:?set it to the absolute path of the directory of the site}:/site"]
    environment: { USER: operator }
    restart: unless-stopped
    init: true
    read_only: true
    cap_drop: [ALL]
    security_opt: [no-new-privileges]
    tmpfs: [/tmp]
