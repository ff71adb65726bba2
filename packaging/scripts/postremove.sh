#!/bin/sh
# Even a purge deletes nothing: the spool may hold the only copy of its records, and the user owns it.
if [ -d /run/systemd/system ]; then systemctl daemon-reload || true; fi
