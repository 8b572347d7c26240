//! What a URL may say. Nothing here connects.

use anyhow::Result;
use turnlock_core::ErrorKind;
use turnlock_core::voter::{Nature, Voter};
use turnlock_peer::voters;
use turnlock_testkit::conformance::expect::fails_naming;
use turnlock_testkit::process::ScratchDir;
use turnlock_testkit::servers::Port;

use crate::cluster::SECRET;

/// The option that names a file with `text` in it.
fn secret_file(dir: &ScratchDir, text: &str) -> Result<String> {
    std::fs::write(dir.path().join("my secret"), text)?;
    Ok(format!("secret_file={}/my%20secret", dir.path().display()))
}

fn addresses(url: &str) -> Result<Vec<String>> {
    Ok(voters(url)?.iter().map(Voter::address).collect())
}

#[test]
fn a_url_is_read_as_people_type_it() -> Result<()> {
    let dir = ScratchDir::new()?;
    let secret = secret_file(&dir, &format!("{SECRET}\r\n"))?;
    let url = format!(" PEERS://LocalHost:1, [0::1]:2,127.0.0.1:3,/?Transport=UDP&{secret}&\r\n");
    assert_eq!(addresses(&url)?, ["localhost:1", "[::1]:2", "127.0.0.1:3"]);
    assert_eq!(
        addresses(&format!("peers://?discover=7400&voters=2&{secret}"))?,
        ["voter 1 of 2", "voter 2 of 2"]
    );
    assert!(!format!("{:?}", turnlock_peer::Peers::from_url(&url)?).contains(SECRET));
    Ok(())
}

#[test]
fn listen_embeds_one_voter() -> Result<()> {
    let port = Port::reserve()?;
    let voters = voters(&format!("peers://127.0.0.1:1,{0}?listen={0}", port.address()))?;
    assert_eq!(Vec::from_iter(voters.iter().map(Voter::nature)), [Nature::Server, Nature::Embedded]);
    Ok(())
}

#[test]
fn a_bad_url_is_refused_with_its_fix() -> Result<()> {
    let dir = ScratchDir::new()?;
    let secret = secret_file(&dir, SECRET)?;
    let ten = Vec::from_iter((1..=10).map(|port| format!("localhost:{port}"))).join(",") + "?";
    for (url, complaint) in [
        ("?", "1 to 9 voters, not 0"),
        (&ten, "1 to 9 voters, not 10"),
        ("localhost:1,localhost?", "voter 2 of the URL must be HOST:PORT"),
        ("localhost:1,LOCALHOST:1?", "listed twice"),
        ("localhost:0?", "cannot be 0"),
        ("me:hunter2@localhost:1?", "takes no password"),
        ("localhost:1?secret=hunter2", "does not go in the URL"),
        ("localhost:1?transport=hunter2", "tcp or udp"),
        ("localhost:1?transport=tcp&transport=udp", "given twice"),
        ("localhost:1?lisen=localhost:1", "\"lisen\" is unknown"),
        ("localhost:1?listen=1", "listen= must be HOST:PORT"),
        ("localhost:1?listen=localhost:2", "list this voter too"),
        ("[::1]:1?listen=127.0.0.1:1", "listen on [::]:1"),
        ("?discover=[ff02::1]:1&voters=3&number=1&listen=127.0.0.1:1", "listen on [::]:1"),
        ("service.test:1?", "a name of its own"),
        ("localhost:1?number=1", "only for use with discover="),
        ("localhost:1?voters=3", "only for use with discover="),
        ("localhost:1?discover=127.0.0.1:1&voters=3", "not both"),
        ("?discover=127.0.0.1:1", "needs voters="),
        ("?discover=yes&voters=3", "discover= must be PORT"),
        ("?discover=127.0.0.1:1&voters=3&number=4", "from 1 to 3, not 4"),
        ("?discover=127.0.0.1:1&voters=3&listen=localhost:1", "needs number="),
    ] {
        let message =
            fails_naming(ErrorKind::Misconfigured, complaint, voters(&format!("peers://{url}&{secret}")))?;
        assert!(!message.contains("hunter2"), "{message}");
    }
    Ok(())
}

#[test]
fn a_short_or_missing_secret_is_refused_and_not_shown() -> Result<()> {
    let dir = ScratchDir::new()?;
    let short = voters(&format!("peers://localhost:1?{}", secret_file(&dir, "hunter2\n")?));
    assert!(!fails_naming(ErrorKind::Misconfigured, "at least 32", short)?.contains("hunter2"));
    let missing = voters(&format!("peers://localhost:1?secret_file={}/none", dir.path().display()));
    fails_naming(ErrorKind::Misconfigured, "cannot read the file", missing).map(drop)
}
