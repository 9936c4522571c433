# Three etcd nodes to attach to; docs/attach.md has the commands. The image needs only an `etcd`
# program on its PATH.
version: "3"

x-node: &node
  image: ${ETCD_IMAGE:?name an image that holds etcd}
  ports: ["127.0.0.1::2379"]
  environment:
    ETCD_DATA_DIR: /data
    ETCD_LISTEN_CLIENT_URLS: http://0.0.0.0:2379
    ETCD_LISTEN_PEER_URLS: http://0.0.0.0:2380
    ETCD_INITIAL_CLUSTER: e1=http://e1:2380,e2=http://e2:2380,e3=http://e3:2380

services:
  e1:
    <<: *node
    command: etcd --name=e1 --advertise-client-urls=http://e1:2379 --initial-advertise-peer-urls=http://e1:2380
  e2:
    <<: *node
    command: etcd --name=e2 --advertise-client-urls=http://e2:2379 --initial-advertise-peer-urls=http://e2:2380
  e3:
    <<: *node
    command: etcd --name=e3 --advertise-client-urls=http://e3:2379 --initial-advertise-peer-urls=http://e3:2380
