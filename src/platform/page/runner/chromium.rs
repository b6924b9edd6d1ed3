//! Headless Chromium, driven over a pipe by the DevTools protocol.

use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::driver::{Driver, Process, STARTUP, Setup, Touch};
use crate::model::Keystroke;

const FLAGS: &[&str] = &[
    "--headless",
    "--remote-debugging-pipe",
    "--no-startup-window",
    "--no-first-run",
    "--disable-crash-reporter",
    "--disable-dev-shm-usage",
    "--disable-extensions",
    "--hide-scrollbars",
    "--mute-audio",
    // It runs your own page. Its sandbox refuses root and most containers.
    "--no-sandbox",
    // WebGL in software.
    "--use-angle=swiftshader",
    "--enable-unsafe-swiftshader",
    // The page has a proxy of its own. What the browser asks for itself finds no host at all.
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    // These ask Google's servers on a page's behalf, or start processes that no run needs.
    "--disable-features=AutofillServerCommunication,OptimizationHints,Translate,MediaRouter,HttpsUpgrades,\
     PreconnectToSearch,SpareRendererForSitePerProcess,WebUIOmniboxPopup,WebUIOmniboxAimPopup",
];
/// The browser's search features ask Google through the page's proxy, and the page would be blamed for that. So they
/// are given this host, which goes around the proxy and is not found.
const IN_PLACE_OF_GOOGLE: &str = "browser.handheld.invalid";
const FOR_LAST_SCREENSHOT: Duration = Duration::from_secs(20);
const MICROSECONDS_BETWEEN_SAMPLES: u32 = 1000;

pub struct Chromium {
    process: Process,
    pipe: BufReader<UnixStream>,
    /// The start of a message whose end has not come yet.
    partial: Vec<u8>,
    last_id: u64,
    /// That of the page, once there is one.
    session: Option<Value>,
    has_crashed: bool,
    is_sampling: bool,
}

impl Chromium {
    pub fn start(program: &Path, setup: &Setup) -> Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        let mut command = Command::new(program);
        command.args(FLAGS).arg("--user-data-dir=profile").stdout(Stdio::null());
        command.arg(format!("--google-base-url=https://{IN_PLACE_OF_GOOGLE}"));
        // Workers have no other way to get it.
        command.args(setup.user_agent().map(|agent| format!("--user-agent={agent}")));

        // It reads from descriptor 3 and writes to 4. A copy above those cannot be one of them.
        let theirs = rustix::io::fcntl_dupfd_cloexec(theirs, 10)?;
        let descriptor = theirs.as_raw_fd();
        // SAFETY: between fork and exec, it makes only system calls, on a file that this function keeps open.
        unsafe {
            command.pre_exec(move || {
                if libc::dup2(descriptor, 3) < 0 || libc::dup2(descriptor, 4) < 0 {
                    return Err(io::Error::last_os_error());
                }
                Ok(())
            })
        };
        let process = Process::start(&mut command, setup)?;
        drop(theirs);

        let mut browser = Self {
            process,
            pipe: BufReader::new(ours),
            partial: Vec::new(),
            last_id: 0,
            session: None,
            has_crashed: false,
            is_sampling: false,
        };
        browser.make_page(setup).map_err(|error| browser.process.explain(error))?;
        Ok(browser)
    }

    fn make_page(&mut self, setup: &Setup) -> Result<()> {
        let deadline = Instant::now() + STARTUP;
        // Without the first rule, requests to this machine's own servers would go around the proxy.
        let bypass = format!("<-loopback>;{IN_PLACE_OF_GOOGLE}");
        let proxy = json!({ "proxyServer": setup.proxy.to_string(), "proxyBypassList": bypass });
        let context = self.call("Target.createBrowserContext", proxy, deadline)?;
        let blank = json!({ "url": "about:blank", "browserContextId": context["browserContextId"] });
        let target = self.call("Target.createTarget", blank, deadline)?;
        let attach = json!({ "targetId": target["targetId"], "flatten": true });
        self.session = Some(self.call("Target.attachToTarget", attach, deadline)?["sessionId"].take());

        let screen = setup.settings.screen();
        let is_upright = screen.height >= screen.width;
        let orientation = if is_upright { ("portraitPrimary", 0) } else { ("landscapePrimary", 90) };
        let metrics = json!({
            "width": screen.width,
            "height": screen.height,
            "screenWidth": screen.width,
            "screenHeight": screen.height,
            "deviceScaleFactor": screen.scale,
            "mobile": true,
            "screenOrientation": { "type": orientation.0, "angle": orientation.1 },
        });
        self.call("Inspector.enable", json!({}), deadline)?;
        self.call("Emulation.setDeviceMetricsOverride", metrics, deadline)?;
        self.call("Emulation.setTouchEmulationEnabled", json!({ "enabled": true, "maxTouchPoints": 5 }), deadline)?;
        self.call("Emulation.setFocusEmulationEnabled", json!({ "enabled": true }), deadline)?;
        if let (Some(agent), Some(browser)) = (setup.user_agent(), setup.settings.browser()) {
            let hints = json!({
                "brands": [{ "brand": "Chromium", "version": browser.version.0[0].to_string() }],
                "platform": "Android",
                "platformVersion": "10.0.0",
                "architecture": "",
                "model": "",
                "mobile": !screen.is_tablet(),
            });
            let identity = json!({ "userAgent": agent, "userAgentMetadata": hints });
            self.call("Emulation.setUserAgentOverride", identity, deadline)?;
        }
        Ok(())
    }

    fn send(&mut self, method: &str, parameters: Value) -> Result<u64> {
        self.last_id += 1;
        let mut message = json!({ "id": self.last_id, "method": method, "params": parameters });
        if let Some(session) = &self.session {
            message["sessionId"] = session.clone();
        }
        self.pipe.get_mut().write_all(format!("{message}\0").as_bytes())?;
        Ok(self.last_id)
    }

    fn receive(&mut self, deadline: Instant) -> Result<Value> {
        let wait = deadline.saturating_duration_since(Instant::now()).max(Duration::from_millis(1));
        self.pipe.get_ref().set_read_timeout(Some(wait))?;
        self.pipe.read_until(0, &mut self.partial).context("the browser did not answer in time")?;
        if self.partial.pop() != Some(0) {
            self.has_crashed = true;
            bail!("the browser has gone");
        }

        let message: Value = serde_json::from_slice(&std::mem::take(&mut self.partial))?;
        if matches!(message["method"].as_str(), Some("Inspector.targetCrashed" | "Inspector.detached")) {
            self.has_crashed = true;
        }
        Ok(message)
    }

    fn call(&mut self, method: &str, parameters: Value, deadline: Instant) -> Result<Value> {
        let id = self.send(method, parameters)?;
        loop {
            ensure!(!self.has_crashed, "the page has crashed");
            let mut message = self.receive(deadline)?;
            if message["id"] == id {
                ensure!(message["error"].is_null(), "{method} failed: {}", message["error"]["message"]);
                return Ok(message["result"].take());
            }
        }
    }
}

impl Driver for Chromium {
    fn open(&mut self, address: &str, deadline: Instant) -> Result<()> {
        let answer = self.call("Page.navigate", json!({ "url": address }), deadline)?;
        ensure!(answer["errorText"].is_null(), "cannot open the page: {}", answer["errorText"]);
        Ok(())
    }

    fn touch(&mut self, touch: Touch, deadline: Instant) -> Result<()> {
        let event = match touch {
            Touch::Start(at) => json!({ "type": "touchStart", "touchPoints": [at] }),
            Touch::Move(to) => json!({ "type": "touchMove", "touchPoints": [to] }),
            Touch::End => json!({ "type": "touchEnd", "touchPoints": [] }),
        };
        self.call("Input.dispatchTouchEvent", event, deadline).map(drop)
    }

    fn key(&mut self, key: &Keystroke, is_down: bool, deadline: Instant) -> Result<()> {
        let kind = if is_down { "keyDown" } else { "keyUp" };
        let mut event =
            json!({ "type": kind, "key": key.key, "code": key.code, "windowsVirtualKeyCode": key.key_code });
        if key.key.len() == 1 {
            event["text"] = key.key.as_str().into();
        } else if key.code == "Enter" {
            event["text"] = "\r".into();
        }
        self.call("Input.dispatchKeyEvent", event, deadline).map(drop)
    }

    fn screenshot(&mut self, deadline: Instant) -> Result<Vec<u8>> {
        let answer = self.call("Page.captureScreenshot", json!({ "format": "png" }), deadline)?;
        Ok(BASE64_STANDARD.decode(answer["data"].as_str().unwrap_or_default())?)
    }

    fn last_screenshot(&mut self) -> Result<Vec<u8>> {
        // The first takes effect only once the second has freed the page.
        self.send("Emulation.setScriptExecutionDisabled", json!({ "value": true }))?;
        self.send("Runtime.terminateExecution", json!({}))?;
        self.screenshot(Instant::now() + FOR_LAST_SCREENSHOT)
    }

    fn has_crashed(&mut self) -> bool {
        while !self.has_crashed && self.receive(Instant::now()).is_ok() {}
        self.has_crashed || self.process.has_ended()
    }

    fn samples(&mut self, deadline: Instant) -> Result<Value> {
        let mut profile = Value::Null;
        if self.is_sampling {
            profile = self.call("Profiler.stop", json!({}), deadline)?["profile"].take();
        } else {
            self.call("Profiler.enable", json!({}), deadline)?;
            self.call("Profiler.setSamplingInterval", json!({ "interval": MICROSECONDS_BETWEEN_SAMPLES }), deadline)?;
        }
        self.is_sampling = true;
        self.call("Profiler.start", json!({}), deadline)?;
        Ok(profile)
    }
}
