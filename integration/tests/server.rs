//! A real server of the Remote Execution API, on loopback: the buildbox-casd that integration/test.sh unpacks.

use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

pub struct Server {
    pub process: Child,
    pub port: u16,
    pub store: tempfile::TempDir,
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

impl Server {
    /// Its workers see /usr, and each of `mounts`: a path here, with the one that they see it at.
    pub fn start(mounts: &[(&Path, &Path)]) -> Self {
        let programs = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("buildbox/buildstream/subprojects/buildbox");
        let (port, store, usr) = (free_port(), tempfile::tempdir().unwrap(), Path::new("/usr"));
        let mount =
            |(from, to): &(&Path, &Path)| format!("--runner-arg=--ro-bind-mount={}:{}", from.display(), to.display());
        let mut command = Command::new(programs.join("buildbox-casd"));
        command
            .args([format!("--bind=127.0.0.1:{port}"), format!("--buildbox-run={}/buildbox-run", programs.display())]);
        command.args([(usr, usr)].iter().chain(mounts).map(mount)).arg("--jobs=2").arg(store.path());
        // It is killed, and so leaves its temporary files behind.
        command.env("TMPDIR", store.path());
        let mut process = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        while TcpStream::connect(("127.0.0.1", port)).is_err() {
            assert!(process.try_wait().unwrap().is_none(), "buildbox-casd did not start");
            std::thread::sleep(Duration::from_millis(20));
        }
        Self { process, port, store }
    }

    pub fn url(&self) -> String {
        format!("grpc://127.0.0.1:{}", self.port)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
