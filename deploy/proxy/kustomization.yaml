# Lets deploy/kubernetes use the file that Compose uses.
configMapGenerator:
  - name: proxy
    files: [nginx.conf]
