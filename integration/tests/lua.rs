//! Lua 5.4, where Cargo has unpacked the crate `lua-src`.

pub fn sources() -> String {
    let mut metadata = cargo_metadata::MetadataCommand::new();
    metadata.current_dir(env!("CARGO_MANIFEST_DIR")).other_options(["--filter-platform".into(), "host-tuple".into()]);
    let packages = metadata.exec().unwrap().packages;
    let package = packages.iter().find(|package| package.name == "lua-src").unwrap();
    let mut folders = package.manifest_path.parent().unwrap().read_dir_utf8().unwrap().map(Result::unwrap);
    folders.find(|folder| folder.file_name().starts_with("lua-5.4")).unwrap().path().to_string()
}
