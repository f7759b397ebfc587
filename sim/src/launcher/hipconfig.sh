#!/bin/sh
# Answers what build scripts ask of AMD's hipconfig, for an installation that does not include it.
root=$(cd "$(dirname "$0")/.." && pwd)
version=@VERSION@
end=
for option; do
    case $option in -n | --newline) end='\n' ;; esac
done
[ $# -gt 0 ] || set -- --full
for option; do
    case $option in
    -v | --version) answer=$version ;;
    -p | --path | -R | --rocmpath) answer=$root ;;
    -l | --hipclangpath) answer=$root/bin ;;
    -P | --platform) answer=amd ;;
    -c | --compiler) answer=clang ;;
    -r | --runtime) answer=rocclr ;;
    -C | --cpp_config) answer=" -D__HIP_PLATFORM_HCC__= -D__HIP_PLATFORM_AMD__= -I$root/include" ;;
    -n | --newline) continue ;;
    -f | --full)
        printf 'HIP version: %s\nHIP_PATH: %s\nROCM_PATH: %s\n' "$version" "$root" "$root"
        printf 'HIP_COMPILER: clang\nHIP_PLATFORM: amd\nHIP_RUNTIME: rocclr\n'
        continue
        ;;
    *)
        echo "rocm-sim's hipconfig has no option $option" >&2
        exit 1
        ;;
    esac
    printf "%s$end" "$answer"
done
