# `freshet settings` lists all settings. As it is, only this machine can connect.
data.dir: /var/lib/freshet
bind.listeners: FLUSS://127.0.0.1:9123
http.listener: 127.0.0.1:8030
