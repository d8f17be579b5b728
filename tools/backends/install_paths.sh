# Where a backend's Python and native library are. `start` and `setup` source this.
# shellcheck shell=bash disable=SC2034
here=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
cache=${XDG_CACHE_HOME:-$HOME/.cache}/podsim
native_sources=$here/tensorflow_backend/native

# Sets `packages`, `prefix`, `own_python` (empty unless the user named one) and `python`.
choose_backend() {
  case $1 in
    tensorflow)
      packages=("tensorflow=2.19.1=cpu*" python=3.12)
      prefix=$cache/tensorflow-2.19.1
      own_python=${PODSIM_TF_PYTHON:-}
      ;;
    jax)
      packages=(jax=0.10.2 "jaxlib=0.10.2=cpu*" python=3.12)
      prefix=$cache/jax-0.10.2
      own_python=${PODSIM_JAX_PYTHON:-}
      ;;
    pytorch)
      packages=("pytorch=2.13=cpu_generic*" numpy python=3.12)
      prefix=$cache/pytorch-2.13
      own_python=${PODSIM_PYTORCH_PYTHON:-}
      ;;
    *)
      echo "usage: $0 tensorflow|jax|pytorch" >&2
      exit 2
      ;;
  esac
  python=${own_python:-$prefix/bin/python}
}

# Sets `package` to the folder of a Python package, without the seconds that importing it takes.
find_package() {
  # An interrupted install has a Python too.
  [[ -n $own_python || -e $prefix/complete ]] || return 1
  package=$(PYTHONSAFEPATH=1 "$python" -c '
import importlib.util, os, sys
print(os.path.dirname(importlib.util.find_spec(sys.argv[1]).origin))' "${1/#pytorch/torch}" 2>/dev/null)
}

# Sets `library`, whose name changes with its sources and with the TensorFlow that it links to.
name_native_library() {
  local key
  key=$({
    cat "$native_sources"/*
    stat -L -c '%n %s %Y' "$package/libtensorflow_framework.so.2"
  } | sha256sum)
  library=$cache/native/tensorflow-${key:0:16}.so
}
