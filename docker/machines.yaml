# Puts Ray on an overlay network that you made, so that workers can join from other machines.
networks:
  cluster: !override { name: kit-cluster, external: true }
