//! Other people's programs, where Cargo has unpacked the crates that hold them.

/// The crate's folder whose name starts with `program`.
pub fn sources(in_crate: &str, program: &str) -> String {
    let mut metadata = cargo_metadata::MetadataCommand::new();
    metadata.current_dir(env!("CARGO_MANIFEST_DIR")).other_options(["--filter-platform".into(), "host-tuple".into()]);
    let packages = metadata.exec().unwrap().packages;
    let package = packages.iter().find(|package| package.name == in_crate).unwrap();
    let mut folders = package.manifest_path.parent().unwrap().read_dir_utf8().unwrap().map(Result::unwrap);
    folders.find(|folder| folder.file_name().starts_with(program)).unwrap().path().to_string()
}
