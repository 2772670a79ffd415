//! PyTorch and JAX as pip installs them. Their tests are in `tests/frameworks/`.

use libtest_mimic::Trial;

use crate::workshop::{self, Outcome, Test, Workshop};

const TESTS: &[Test] = &[
    ("pytorch::operators", |shop| pytest(shop, "test_operators.py")),
    ("pytorch::models", |shop| pytest(shop, "test_models.py -k eager")),
    ("pytorch::own_kernels", own_kernels),
    ("pytorch::ranks", |shop| pytest(shop, "test_ranks.py")),
    ("pytorch::quiet", |shop| pytest(shop, "test_quiet.py")),
    ("pytorch::notice", notice),
    ("pytorch::unknown_release", unknown_release),
    ("jax", |shop| pytest(shop, "test_jax.py")),
    ("other_pythons", other_pythons),
    ("doctor", doctor),
];

/// Each cache is then empty. Other tests share the cores, so more threads would only spin. One
/// command may build an extension or start NCCL, and so gets more time than elsewhere.
const SETUP: &str = r#"
    ptxrun() { timeout 600 "$PTXRUN" "$@"; }
    export HOME=$PWD TMPDIR=$PWD XDG_CACHE_HOME=$PWD OMP_NUM_THREADS=1 CUDA_HOME=$CUDA13
    export PATH=$TOOLS/frameworks/bin:$PATH PYTEST_ADDOPTS='-q -p no:cacheprovider'
    FOLDER=$TESTS/frameworks
"#;

pub fn trials() -> Vec<Trial> {
    workshop::trials("frameworks", TESTS)
}

fn says(shop: &Workshop, script: &str, status: i32, parts: &[&str]) -> Outcome {
    shop.says(&format!("{SETUP}\n{script}"), status, parts)
}

fn pytest(shop: &Workshop, arguments: &str) -> Outcome {
    says(shop, &format!("ptxrun exec -- pytest $FOLDER/{arguments}"), 0, &[" passed"])
}

/// These share one build of the extension, which takes most of the time.
fn own_kernels(shop: &Workshop) -> Outcome {
    pytest(shop, "test_own_kernels.py")?;
    let check = "ptxrun check -- pytest $FOLDER/planted.py";
    says(shop, &format!("PLANTED=0 {check}"), 0, &["5 passed", "0 findings in 6 launches"])?;
    let findings = [
        "values = tl.load(source + at)  # reported: out-of-bounds",
        "tile[threadIdx.x] = values[threadIdx.x];  // reported: race",
        "error[uninitialised]",
        "0)  # reported: race",
        "read of `self` by aten::add.Tensor races with write",
        "4 findings",
    ];
    says(shop, &format!("PLANTED=1 {check}"), 1, &findings)
}

/// The adapter needs no variable of Python's, and leaves those to the user.
fn notice(shop: &Workshop) -> Outcome {
    let script = r#"
        echo 'print("the user has a sitecustomize")' > sitecustomize.py
        program='import torch; print(torch.ones(2, device="cuda") + 1)'
        PYTHONPATH=$PWD ptxrun exec -- python -c "$program"
        ptxrun exec -- python -I -c "${program/+ 1/+ 2}" 2> /dev/null
        ptxrun exec -- python -c 'import torch; torch.ones(2) + 1'"#;
    let parts = [
        "ptxrun: ",
        "run as CPU code",
        "has a sitecustomize",
        "tensor([2., 2.]",
        "tensor([3., 3.]",
    ];
    says(shop, script, 0, &parts)
}

/// A release that is too old, or lacks what the adapter uses, runs nothing in another way.
fn unknown_release(shop: &Workshop) -> Outcome {
    let changes = [
        ("torch.torch_version", "module.__version__ = module.TorchVersion('2.3.1')"),
        ("torch._tensor", "del module.torch._C._dispatch_get_registrations_for_dispatch_key"),
    ];
    changes.iter().try_for_each(|(module, change)| {
        let script =
            format!("ptxrun exec -- python $FOLDER/changed_release.py {module} \"{change}\"");
        says(shop, &script, 0, &["cannot adapt PyTorch", "holds no PTX", "the operator has failed"])
    })
}

fn other_pythons(shop: &Workshop) -> Outcome {
    let script = r#"
        program='import sys, numpy; print(sys.path, sys.meta_path[0], sorted(sys.modules))'
        cmp <(python -c "$program" | sed 's/0x\w*//') <(ptxrun exec -- python -c "$program" | sed 's/0x\w*//')"#;
    says(shop, script, 0, &[])
}

fn doctor(shop: &Workshop) -> Outcome {
    let parts = ["built-in operators run as CPU code", "runs on ptxrun's GPU", "python can run"];
    says(shop, "ptxrun doctor python", 0, &parts)?;
    let library = "$TOOLS/frameworks/lib/python*/site-packages/torch/lib/libtorch_cuda.so";
    says(shop, &format!("ptxrun doctor {library}"), 0, &parts[..1])
}
