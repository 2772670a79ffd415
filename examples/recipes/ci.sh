#!/bin/sh
# A CI job for a runner with no GPU. It fails if a test does, a kernel hangs, or the checker finds a bug.
set -eu
export PTXRUN_TIMEOUT=60

nvcc -lineinfo examples/sum.cu -o sum
ptxrun doctor sum
ptxrun exec -- ./sum
ptxrun check --sarif ptxrun.sarif -- ./sum
