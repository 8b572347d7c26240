use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::Result;
use rustix::process::Signal;

use super::Server;
use super::back_up::{BACK_UP, RESTORE};
use super::program::{new_password, output, unprivileged};
use super::tls::make_certificates;

/// Small files, so that a server is quick to make and many fit side by side.
const SMALL: [&str; 3] =
    ["--no-defaults", "--innodb-buffer-pool-size=64M", "--loose-innodb-log-file-size=32M"];

/// A MariaDB server of the caller's own. Dropping it leaves nothing behind.
///
/// It has a database `turnlock`, with all rights in it for an ordinary user of that name.
///
/// If `TURNLOCK_TEST_MYSQLD` is the path of MySQL's `mysqld`, with `mysql` beside it, this is that instead.
#[derive(Debug)]
pub struct MySqlServer {
    server: Server,
    config: Vec<String>,
    password: String,
}

impl MySqlServer {
    /// Starts a server that is as durable as by default, and returns once it answers.
    pub fn start() -> Result<Self> {
        Self::with_config(&[])
    }

    /// Starts a server with extra settings, such as `[("default-time-zone", "+09:00")]`.
    ///
    /// With `("require-secure-transport", "ON")` it gets a certificate, which
    /// [`authority`](Self::authority) has signed.
    pub fn with_config(config: &[(&str, &str)]) -> Result<Self> {
        let settings = config.iter().map(|(key, value)| format!("--{key}={value}")).collect();
        let mut this = Self { server: Server::new()?, config: settings, password: new_password() };
        if config.contains(&("require-secure-transport", "ON")) {
            make_certificates(this.dir())?;
            this.config.extend([this.path("ssl-cert", "cert.pem"), this.path("ssl-key", "key.pem")]);
        }
        let (program, mode) = match mysqld() {
            Some(mysqld) => (mysqld, &["--initialize-insecure"][..]),
            None => (
                "mariadb-install-db".into(),
                &["--auth-root-authentication-method=normal", "--skip-test-db", "--skip-name-resolve"][..],
            ),
        };
        let paths = [this.path("datadir", "data"), this.path("tmpdir", "")];
        let mut install = unprivileged(program, this.dir())?;
        output(install.args(SMALL).args(paths).args(mode).arg("--innodb-flush-log-at-trx-commit=0"), "")?;
        // That leaves root only the socket, which is in a private folder.
        this.restart_with(&format!(
            "DROP USER IF EXISTS root@'127.0.0.1', root@'::1';\nCREATE DATABASE turnlock;\n\
             CREATE USER turnlock IDENTIFIED BY '{}';\nGRANT ALL ON turnlock.* TO turnlock;\n",
            this.password
        ))?;
        Ok(this)
    }

    /// `127.0.0.1:PORT`, the same across restarts.
    pub fn address(&self) -> SocketAddr {
        self.server.address()
    }

    /// `mysql://turnlock:PASSWORD@127.0.0.1:PORT/turnlock`.
    pub fn url(&self) -> String {
        self.url_at(self.address())
    }

    /// The same URL, by way of a proxy at `address`.
    pub fn url_at(&self, address: SocketAddr) -> String {
        format!("mysql://turnlock:{}@{address}/turnlock", self.password)
    }

    /// The password of the user `turnlock`.
    pub fn password(&self) -> &str {
        &self.password
    }

    /// The certificate to trust, for a server that requires TLS.
    pub fn authority(&self) -> PathBuf {
        self.dir().join("ca.pem")
    }

    /// Runs a script in the database `turnlock` as root. Returns its rows, with tabs between columns.
    pub fn sql(&self, script: &str) -> Result<String> {
        client(self.dir(), script)
    }

    /// Sends SIGKILL. Connections are refused until a restart.
    pub fn kill(&mut self) {
        self.server.kill();
    }

    /// Kills the server if it runs, and starts it again.
    pub fn restart(&mut self) -> Result<()> {
        self.restart_with("")
    }

    /// Shuts the server down in good order, and starts it again.
    pub fn restart_cleanly(&mut self) -> Result<()> {
        self.server.stop(Signal::TERM);
        self.restart()
    }

    /// Copies Turnlock's tables, which must exist, for [`restore`](Self::restore).
    pub fn back_up(&self) -> Result<()> {
        // At the default level, copying would lock the rows that clients are writing.
        self.sql(&format!("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED; {BACK_UP}")).map(drop)
    }

    /// Kills the server if it runs, and starts it again with the rows of the last [`back_up`](Self::back_up).
    pub fn restore(&mut self) -> Result<()> {
        self.restart_with(&format!("USE turnlock;\n{RESTORE}\n"))
    }

    /// Kills the server if it runs, and starts it again. It runs `script`, a statement a line, before any client.
    pub fn restart_with(&mut self, script: &str) -> Result<()> {
        let (dir, address) = (self.dir().to_owned(), self.address());
        fs::write(dir.join("init.sql"), script)?;
        let mut command = unprivileged(mysqld().unwrap_or("mariadbd".into()), &dir)?;
        let paths = [("datadir", "data"), ("tmpdir", ""), ("socket", "socket"), ("init-file", "init.sql")];
        command.args(SMALL).args(paths.map(|(option, file)| self.path(option, file)));
        command.args([format!("--bind-address={}", address.ip()), format!("--port={}", address.port())]);
        command.args(["--skip-name-resolve", "--loose-mysqlx=OFF"]).args(&self.config);
        self.server.launch(&mut command, || client(&dir, "SELECT 1").is_ok())
    }

    fn dir(&self) -> &Path {
        self.server.dir()
    }

    fn path(&self, option: &str, file: &str) -> String {
        format!("--{option}={}", self.dir().join(file).display())
    }
}

fn mysqld() -> Option<PathBuf> {
    env::var_os("TURNLOCK_TEST_MYSQLD").filter(|path| !path.is_empty()).map(PathBuf::from)
}

fn client(dir: &Path, script: &str) -> Result<String> {
    let mut client =
        unprivileged(mysqld().map_or("mariadb".into(), |mysqld| mysqld.with_file_name("mysql")), dir)?;
    client.args([
        "--no-defaults",
        "--user=root",
        "--batch",
        "--skip-column-names",
        "--default-character-set=utf8mb4",
    ]);
    output(client.arg("--socket").arg(dir.join("socket")).arg("turnlock"), script)
}
