fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    #[cfg(feature = "plugin")]
    tonic_prost_build::configure()
        .btree_map(".")
        .build_transport(false)
        .compile_fds(protox::compile(["provider.proto"], ["proto"])?)?;
    Ok(())
}
