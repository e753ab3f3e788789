#!/bin/sh
# Makes each secret that is missing, and prints none.
set -eu
umask 077

make_secret() {
    [ -s "$1" ] || python -c 'import secrets; print(secrets.token_hex(32), end="")' > "$1"
}

make_secret /secrets/ray/token
make_secret /secrets/database/password
chmod g+r /secrets/database/password # PostgreSQL runs as another user, in this group
printf 'postgres:5432:kit:kit:%s\n' "$(cat /secrets/database/password)" > /secrets/database/pgpass
