apiVersion: 1
providers:
  - {name: reconciler, type: file, options: {path: /etc/grafana/dashboards}}
