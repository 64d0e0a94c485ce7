# shellcheck shell=bash
# Sourced by the other scripts, which it leaves in the project's root.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

fail() {
  printf 'error: %s\n' "$1" >&2
  exit 2
}

# need COMMAND:PACKAGE...
# Installs the Debian package of each command or absolute path that is missing.
# Elsewhere than Debian, names them and stops.
need() {
  command -v cargo >/dev/null || fail "cargo is missing; install Rust 1.95 or later with rustup"

  local pair commands=() packages=()
  for pair; do
    if [[ $pair != /* || ! -e ${pair%:*} ]] && ! command -v "${pair%:*}" >/dev/null; then
      commands+=("${pair%:*}")
      packages+=("${pair#*:}")
    fi
  done
  ((${#packages[@]})) || return 0

  local missing="missing: ${commands[*]}"
  grep -qsx 'ID=debian' /etc/os-release ||
    fail "$missing. Install them and put them on PATH; Debian's packages are ${packages[*]}"

  local as_root=(env DEBIAN_FRONTEND=noninteractive)
  if ((EUID != 0)); then
    command -v sudo >/dev/null || fail "$missing. As root, run: apt-get update && apt-get install ${packages[*]}"
    as_root=(sudo "${as_root[@]}")
  fi
  echo "Installing with apt-get, with their dependencies: ${packages[*]}" >&2
  "${as_root[@]}" apt-get update -q >&2 || echo "warning: apt-get update failed; trying the lists at hand" >&2
  "${as_root[@]}" apt-get install -qy --no-install-recommends "${packages[@]}" >&2 ||
    fail "apt-get could not install ${packages[*]}. Debian 13 has them, and so has Debian 12 with its security updates"
}

python_tools=$PWD/target/python-tools

# Installs the Python packages that the lints and tests use into $python_tools.
need_python_tools() {
  need python3:python3 pip3:python3-pip
  local packages=(ruff==0.17.8 mypy==2.5.0 numpy==2.4.6 pytest==9.2.0) wanted
  wanted="$(python3 --version) ${packages[*]}"
  if ! grep -qsxF "$wanted" "$python_tools/installed"; then
    rm -rf "$python_tools"
    python3 -m pip install --quiet --no-compile --target "$python_tools" "${packages[@]}" ||
      fail "pip could not install ${packages[*]}; they need Python 3.11 or later"
    echo "$wanted" >"$python_tools/installed"
  fi
}

# Installs NVIDIA's PTX assembler into target/ptxas, unless $WAVETANK_PTXAS names one.
need_ptxas() {
  local package=nvidia-cuda-nvcc==13.0.88 folder=$PWD/target/ptxas
  if [[ -z ${WAVETANK_PTXAS:-} ]] && ! grep -qsxF "$package" "$folder/installed"; then
    need python3:python3 pip3:python3-pip
    rm -rf "$folder"
    python3 -m pip install --quiet --no-compile --no-deps --target "$folder" "$package" ||
      fail "pip could not install $package; set WAVETANK_PTXAS to a ptxas of CUDA 12 or later"
    echo "$package" >"$folder/installed"
  fi
}

# Installs Microsoft's test client for the Debug Adapter Protocol into target/dap-client.
need_dap_client() {
  need node:nodejs
  local package=@vscode/debugadapter-testsupport@1.68.0 folder=$PWD/target/dap-client
  if ! grep -qsxF "$package" "$folder/installed"; then
    need npm:npm
    npm install --silent --no-save --ignore-scripts --prefix "$folder" "$package" || fail "npm could not install $package"
    echo "$package" >"$folder/installed"
  fi
}
