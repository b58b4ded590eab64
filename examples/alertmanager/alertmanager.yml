# Add this receiver to your own file, and route alerts to it beside your pager.
route:
  receiver: wakeloop
receivers:
  - name: wakeloop
    webhook_configs:
      - url: http://localhost:8420/hooks/alerts
        send_resolved: true
        http_config:
          authorization:
            credentials_file: wakeloop-token  # holds ALERTMANAGER_TOKEN
