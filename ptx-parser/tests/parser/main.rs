mod errors;
mod forms;
mod linking;
mod modules;
mod outline;
mod samples;
mod toolkit;

/// A module with one kernel, which has registers of each common type.
fn kernel(body: &str) -> String {
    format!(
        ".version 9.0\n.target sm_100\n.address_size 64\n.entry k()\n{{\n\
         .reg .pred %p<4>; .reg .b16 %h<4>; .reg .b32 %r<4>; .reg .b64 %d<4>; .reg .f32 %f<4>;\n{body}\n}}\n"
    )
}
