//! Gives the command the identity by which the cache of compiled code tells builds apart.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-arg-bins=-Wl,--build-id");
}
