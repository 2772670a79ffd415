//! What the real `nvcc` emits.

use crate::program;
use crate::toolkit::{ptxas, tool};

#[test]
fn each_dialect_parses_prints_and_decodes() {
    for (architecture, level) in
        [("sm_75", "-G"), ("sm_90", "-O3"), ("sm_120", "-lineinfo"), ("sm_120", "-G")]
    {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("in.cu"), include_str!("features.cu")).unwrap();
        let status = tool("nvcc")
            .current_dir(&folder)
            .args(["-ptx", level, "-arch", architecture, "in.cu"])
            .status();
        assert!(status.expect("nvcc starts").success());

        let module =
            ptx_parser::parse(&std::fs::read_to_string(folder.path().join("in.ptx")).unwrap())
                .unwrap();
        let printed = module.to_string();
        assert!(ptx_parser::parse(&printed).unwrap().to_string() == printed);
        ptxas(&printed, architecture).unwrap();
        let programs: Vec<_> =
            module.kernels().map(|(_, kernel)| program(&module, &kernel.name).unwrap()).collect();
        assert_eq!(programs.len(), 3);
    }
}
