#!/bin/sh
# Usage: create-venv.sh VERSION [INTERPRETER]
# Creates .venv with Python VERSION (major.minor). An existing .venv is kept if it has that version and pip.
set -eu

required_version=$1
interpreter=${2:-}

# Runs the interpreter instead of trusting its name: a pyenv shim exists even if its version is not selected.
has_required_version() {
    [ "$("$1" -c 'import sys; print("%d.%d" % sys.version_info[:2])' 2>/dev/null </dev/null)" = "$required_version" ]
}

list_candidates() (
    IFS=:
    for name in "python$required_version" python3 python; do
        for directory in $PATH; do
            printf '%s\n' "${directory:-.}/$name"
        done
    done
    printf '%s\n' "${PYENV_ROOT:-${HOME:-}/.pyenv}/versions/$required_version"*/bin/python
    uv python find --system "$required_version" 2>/dev/null || true
)

find_interpreter() {
    list_candidates | while IFS= read -r candidate; do
        # An activated .venv is on PATH, and is about to be deleted.
        if ! [ "${candidate%/*}" -ef .venv/bin ] && has_required_version "$candidate"; then
            printf '%s\n' "$candidate"
            break
        fi
    done
}

if [ -n "$interpreter" ] && ! has_required_version "$interpreter"; then
    echo "PYTHON=$interpreter is not a working Python $required_version, which .python-version requires." >&2
    exit 1
fi

if has_required_version .venv/bin/python && [ -x .venv/bin/pip ]; then
    exit 0
fi

interpreter=${interpreter:-$(find_interpreter)}
if [ -z "$interpreter" ]; then
    cat >&2 <<EOF
Python $required_version was not found. Install it in one of these ways, then run make again:
    uv python install $required_version
    pyenv install $required_version
    brew install python@$required_version
    an installer from https://www.python.org/downloads/
If it is already installed, pass its path: make run PYTHON=/path/to/python$required_version
EOF
    exit 1
fi

if [ -e .venv ]; then
    echo "Deleting .venv: it is incomplete or was not created by Python $required_version."
    rm -rf .venv
fi
echo "Creating .venv with $interpreter"
"$interpreter" -m venv .venv
