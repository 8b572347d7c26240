//! At an interactive shell, on a real terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::sync::mpsc::{self, Receiver};

use anyhow::{Context, Result};
use rustix::fs::{Mode, OFlags};
use rustix::pty::{OpenptFlags, openpt, ptsname, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};
use turnlock_testkit::process::Process;
use turnlock_testkit::servers::RedisServer;
use turnlock_testkit::wait;

use crate::rig::{Rig, UNTIL_GO, state, stops};
use crate::signals::echoing_signals;

const CTRL_C: &str = "\x03";
const CTRL_Z: &str = "\x1a";
const PROMPT: &str = "ready> ";

struct Pty {
    master: File,
    slave: File,
}

impl Pty {
    /// Not by `openpty`, whose descriptors other tests' children would inherit.
    fn open() -> Result<Self> {
        let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
        unlockpt(&master)?;
        tcsetwinsize(&master, Winsize { ws_row: 24, ws_col: 200, ws_xpixel: 0, ws_ypixel: 0 })?;
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let slave = rustix::fs::open(ptsname(&master, Vec::new())?, flags, Mode::empty())?;
        Ok(Self { master: master.into(), slave: slave.into() })
    }
}

struct Terminal {
    shell: Process,
    keyboard: File,
    output: Receiver<Vec<u8>>,
    unread: String,
}

impl Terminal {
    fn open(rig: &Rig) -> Result<Self> {
        let pty = Pty::open()?;
        let mut command = rig.command("env");
        command.args([
            "--default-signal",
            "setsid",
            "--ctty",
            "bash",
            "--norc",
            "--noediting",
            "+o",
            "history",
        ]);
        command
            .env("PS1", PROMPT)
            .stdin(pty.slave.try_clone()?)
            .stdout(pty.slave.try_clone()?)
            .stderr(pty.slave);
        let keyboard = pty.master;
        let (mut screen, (sender, output)) = (keyboard.try_clone()?, mpsc::channel());
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(count @ 1..) = screen.read(&mut buffer) {
                let _ = sender.send(buffer[..count].to_vec());
            }
        });
        let mut terminal =
            Self { shell: Process::spawn(&mut command)?, keyboard, output, unread: String::new() };
        terminal.shows(PROMPT)?;
        terminal.run("stty -echo")?;
        Ok(terminal)
    }

    fn press(&mut self, keys: &str) -> Result<()> {
        Ok(self.keyboard.write_all(keys.as_bytes())?)
    }

    /// Waits for `text`, and returns what came before it.
    fn shows(&mut self, text: &str) -> Result<String> {
        let seen = wait::until(&format!("the terminal shows {text:?}"), || {
            self.unread += &String::from_utf8_lossy(&self.output.try_iter().flatten().collect::<Vec<_>>());
            Ok(self.unread.contains(text))
        });
        seen.with_context(|| format!("it shows {:?}", self.unread))?;
        let (before, after) = self.unread.split_once(text).context("it was just seen")?;
        let before = before.replace('\r', "");
        self.unread = after.into();
        Ok(before)
    }

    fn run(&mut self, line: &str) -> Result<String> {
        self.press(&format!("{line}\n"))?;
        self.shows(PROMPT)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        // Bash passes this on to its jobs.
        let shell = nix::unistd::Pid::from_raw(self.shell.id().cast_signed());
        let _ = nix::sys::signal::kill(shell, nix::sys::signal::Signal::SIGHUP);
        let _ = wait::until("the shell has ended", || Ok(self.shell.status()?.is_some()));
    }
}

#[test]
fn an_interactive_shell_runs_under_the_lock() -> Result<()> {
    let rig = Rig::new()?;
    let mut terminal = Terminal::open(&rig)?;
    assert_eq!(terminal.run(&format!("PS1='{PROMPT}' turnlock run x bash --norc --noediting"))?, "");
    assert_eq!(terminal.run("echo $TURNLOCK_NAME > /dev/tty")?, "x\n");
    terminal.press("sh -c 'echo started; exec cat'\n")?;
    terminal.shows("started")?;
    terminal.press(CTRL_C)?;
    terminal.shows(PROMPT)?;
    terminal.run("exit 5")?;
    assert_eq!(terminal.run("echo $? $TURNLOCK_NAME")?, "5\n");
    Ok(())
}

#[test]
fn ctrl_c_arrives_once() -> Result<()> {
    let rig = Rig::new()?;
    std::fs::write(rig.path("script"), echoing_signals())?;
    let mut terminal = Terminal::open(&rig)?;
    terminal.press("sh -c 'echo $$ > turnlock; exec turnlock run x sh script'\n")?;
    rig.pid("command")?;
    terminal.press(CTRL_C)?;
    terminal.shows("SIGINT\r\n")?;
    nix::sys::signal::kill(rig.pid("turnlock")?, nix::sys::signal::Signal::SIGUSR1)?;
    assert_eq!(terminal.shows("SIGUSR1\r\n")?, "");
    rig.go()?;
    assert_eq!(terminal.shows(PROMPT)?, "");
    Ok(())
}

#[test]
fn ctrl_c_ends_a_loop_in_a_script_and_frees_the_lock() -> Result<()> {
    let rig = Rig::with_options("?lease=1h")?;
    let mut terminal = Terminal::open(&rig)?;
    terminal.press("bash -c 'for n in 1 2; do turnlock run x -c \"echo started; exec cat\"; done'\n")?;
    terminal.shows("started")?;
    terminal.press(CTRL_C)?;
    terminal.shows(PROMPT)?;
    assert_eq!(terminal.run("echo $?; turnlock run -n x echo free")?, "130\nfree\n");
    Ok(())
}

#[test]
fn ctrl_z_and_ctrl_c_work_while_waiting() -> Result<()> {
    let server = RedisServer::start()?;
    let rig = Rig::on(&format!("{}?grace=4s", server.url()))?;
    let _holder = rig.hold(&["x"])?;
    let mut terminal = Terminal::open(&rig)?;
    terminal.press("turnlock run x echo ran\n")?;
    terminal.shows("waiting for \"x\"")?;
    terminal.press(CTRL_Z)?;
    assert!(terminal.shows(PROMPT)?.contains("Stopped"));
    terminal.run("bg")?;
    terminal.press("turnlock run x echo interrupted\n")?;
    rig.has_waiters(2)?;
    terminal.press(CTRL_C)?;
    terminal.shows(PROMPT)?;
    assert_eq!(rig.list()?[0]["waiters"], 1);
    rig.go()?;
    terminal.shows("ran\r\n").map(drop)
}

#[test]
fn ctrl_z_suspends_and_fg_resumes() -> Result<()> {
    let rig = Rig::with_options("?lease=1m")?;
    let mut terminal = Terminal::open(&rig)?;
    terminal.press("turnlock run x -c 'echo $$ > command; read line; echo got $line'\n")?;
    let command = rig.pid("command")?;
    terminal.press(CTRL_Z)?;
    let screen = terminal.shows(PROMPT)?;
    assert!(screen.contains("resume within") && screen.contains("Stopped"), "{screen}");
    stops(command)?;
    terminal.press("fg\nthis\n")?;
    terminal.shows("got this")?;
    terminal.shows(PROMPT)?;
    assert_eq!(terminal.run("echo $?")?, "0\n");
    Ok(())
}

#[test]
fn a_command_that_ignores_ctrl_z_keeps_the_terminal() -> Result<()> {
    let rig = Rig::new()?;
    let mut terminal = Terminal::open(&rig)?;
    terminal.press("turnlock run x -c 'trap \"\" TSTP; echo started; sleep 1; echo done'\n")?;
    terminal.shows("started\r\n")?;
    terminal.press(CTRL_Z)?;
    assert_eq!(terminal.shows(PROMPT)?, "done\n");
    Ok(())
}

#[test]
fn a_job_that_stays_suspended_never_runs_on() -> Result<()> {
    let server = RedisServer::start()?;
    let rig = Rig::on(&format!("{}?grace=4s", server.url()))?;
    let mut terminal = Terminal::open(&rig)?;
    terminal.press("turnlock run x -c 'trap \"\" TERM; echo $$ > command; read line'\n")?;
    let command = rig.pid("command")?;
    terminal.press(CTRL_Z)?;
    terminal.shows(PROMPT)?;
    let _next = rig.hold(&["x"])?;
    assert_eq!(state(command), None);
    let screen = terminal.run("fg; echo status $?")?;
    assert!(screen.contains("lost \"x\"") && screen.ends_with("status 75\n"), "{screen}");
    Ok(())
}

#[test]
fn a_hang_up_reaches_the_command_when_turnlock_leads_the_session() -> Result<()> {
    let rig = Rig::new()?;
    let script = format!("trap 'echo $$ > hung-up; exit' HUP; echo $$ > command; {UNTIL_GO}");
    let pty = Pty::open()?;
    let mut command = rig.command("env");
    command.args(["--default-signal", "setsid", "--ctty", "turnlock", "run", "x", "-c", &script]);
    let _job = rig.spawn(command.stdin(pty.slave))?;
    let command = rig.pid("command")?;
    drop(pty.master);
    assert_eq!(rig.pid("hung-up")?, command);
    Ok(())
}

#[test]
fn a_waiter_says_whom_it_waits_for() -> Result<()> {
    let rig = Rig::new()?;
    let holder = rig.hold(&["--label", "backup\x1b[2J", "x"])?;
    let mut terminal = Terminal::open(&rig)?;
    let held = format!(r#"which is held by "backup\u{{1b}}[2J" (pid {} on "#, holder.pid());
    assert!(terminal.run("turnlock run -n x true")?.contains(&held));
    terminal.press("turnlock run x echo ran > output\n")?;
    terminal.shows(&format!("waiting for \"x\", {held}"))?;
    rig.go()?;
    terminal.shows(PROMPT)?;
    assert_eq!(terminal.run("cat output")?, "ran\n");
    Ok(())
}

#[test]
fn list_aligns_its_columns_and_respects_no_color() -> Result<()> {
    let rig = Rig::new()?;
    let _holders = [rig.hold(&["a-long-name"])?, rig.hold(&["日本"])?];
    let mut terminal = Terminal::open(&rig)?;
    let table = terminal.run("NO_COLOR=1 turnlock list")?;
    let starts =
        ["NAME         STATE  MODE ", "a-long-name  held   exclusive ", "日本         held   exclusive "];
    assert!(
        table.lines().count() == 3 && table.lines().zip(starts).all(|(line, start)| line.starts_with(start)),
        "{table}"
    );
    for command in ["list", "doctor", "--help", "--wrong"] {
        assert!(terminal.run(&format!("turnlock {command}"))?.contains('\x1b'), "{command}");
        assert!(!terminal.run(&format!("NO_COLOR=1 turnlock {command}"))?.contains('\x1b'), "{command}");
    }
    Ok(())
}

#[test]
fn watch_redraws_the_screen() -> Result<()> {
    let rig = Rig::new()?;
    let mut terminal = Terminal::open(&rig)?;
    terminal.press("turnlock list --watch\n")?;
    terminal.shows("WAITERS")?;
    let _holder = rig.hold(&["newcomer"])?;
    assert!(terminal.shows("newcomer")?.contains("\x1b[2J"));
    terminal.press(CTRL_C)?;
    terminal.shows(PROMPT).map(drop)
}
