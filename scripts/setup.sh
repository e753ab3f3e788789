# shellcheck shell=bash
# What scripts/start and scripts/test share. It works with macOS's bash 3.2.
#
#   PYTHON     the Python to make the environment from; by default the first that suits
#   KIT_VENV   where the environment is kept; by default .venv in the clone

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=${KIT_VENV:-$root/.venv}
[[ $venv == /* ]] || venv=$PWD/$venv

say() { printf '%s\n' "$*" >&2; }
has() { command -v "$1" >/dev/null; }

as_root() {
  if [ "$(id -u)" = 0 ]; then
    "$@"
  elif has sudo && { [ -t 0 ] || sudo -n true 2>/dev/null; }; then
    sudo "$@"
  else
    return 1
  fi
}

# Installs Debian packages. Where that cannot be done, it says so and the script goes on.
install_packages() {
  if has apt-get; then
    say "Installing $* with apt."
    # One unreachable source fails the update, though the others may have the packages.
    [ -n "${updated:-}" ] || as_root apt-get update -qq >&2 || true
    updated=yes
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$@" >/dev/null && return
  fi
  say "Could not install $*, so going on without it. Installing needs apt, and root or sudo."
}

install_sandbox() {
  [ "$(uname)" != Linux ] || has bwrap || install_packages bubblewrap
}

# Debian's name for a part of the environment's Python, such as python3.14-venv.
python_package() {
  "$venv/bin/python" -c "import sys; print(f'python3.{sys.version_info.minor}-$1')"
}

create_venv() {
  local name site python='' borrowed=''
  local names=("python$(<"$root/.python-version")" python3 python python3.15)
  [ -z "${PYTHON:-}" ] || names=("$PYTHON")
  for name in "${names[@]}"; do
    "$name" -c 'import sys; sys.exit(sys.version_info < (3, 14))' 2>/dev/null || continue
    python=${python:-$name}
    if borrowed=$("$name" "$root/scripts/find_torch.py" 2>/dev/null); then
      python=$name
      break
    fi
    borrowed=''
  done
  if [ -z "$python" ]; then
    say "The kit needs Python 3.14 or later. Install one, or set PYTHON to its path."
    exit 2
  fi
  say "Creating $venv from $(command -v "$python")."
  "$python" -m venv --without-pip "$venv"
  if [ -n "$borrowed" ]; then
    say "Reusing that Python's torch."
    # Not --system-site-packages, which does not reach a Python that is itself an environment.
    # These folders come after the environment's own, and pip never changes them.
    site=$("$venv/bin/python" -c 'import site; print(site.getsitepackages()[0])')
    printf '%s\n' "$borrowed" >"$site/borrowed-torch.pth"
  fi
}

has_pip() { "$venv/bin/python" -m pip --version &>/dev/null; }

install_pip() {
  "$venv/bin/python" -c 'import ensurepip' 2>/dev/null || install_packages "$(python_package venv)"
  "$venv/bin/python" -m ensurepip &>/dev/null ||
    "${PYTHON:-python3}" -m pip --python "$venv/bin/python" install -q pip >&2 || {
    say "This Python has no pip. Install $(python_package venv), and run this again."
    exit 2
  }
}

# Installs the clone in editable mode, with the given extras, and puts the environment on PATH.
# pip runs again only when pyproject.toml has changed.
install_kit() {
  local stamp=$venv/kit-installed${1:+-$1}
  umask 022 # started by root, the sandbox reads these files as `nobody`
  if [ ! -e "$venv/pyvenv.cfg" ]; then
    create_venv
  elif ! "$venv/bin/python" -c '' 2>/dev/null; then
    say "The Python in $venv no longer starts. Delete that folder, and run this again."
    exit 2
  fi
  if [ ! -x "$venv/bin/kit" ] || ! cmp -s "$root/pyproject.toml" "$stamp"; then
    has_pip || install_pip
    say "Installing the kit. If torch must be downloaded, that is several GB."
    (cd "$root" && "$venv/bin/python" -m pip install -q -e ".${1:+[$1]}") >&2
    cp "$root/pyproject.toml" "$stamp"
  fi
  export PATH=$venv/bin:$PATH
  python -m compileall -q "$root/kit" >&2 || true # a sandbox cannot write bytecode
}
