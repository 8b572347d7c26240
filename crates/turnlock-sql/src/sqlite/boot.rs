//! Leases in a file are timed from the host's boot, so all who use it at once must see the same boot.

use std::fs::{self, File};
use std::path::Path;

use turnlock_core::Error;

use crate::failure::misconfigured;

/// This process's view of the boot, announced to the file's other users for as long as this lives.
pub(super) struct Boot {
    pub(super) id: String,
    _announcement: Option<File>,
}

impl Boot {
    pub(super) fn announce(file: &Path) -> Result<Self, Error> {
        let id = id()?;
        #[cfg(target_os = "linux")]
        let _announcement = Some(linux::announce(file, &id)?);
        #[cfg(not(target_os = "linux"))]
        let _announcement = None;
        Ok(Self { id, _announcement })
    }
}

fn id() -> Result<String, Error> {
    let (source, read) = if cfg!(target_os = "linux") {
        let path = "/proc/sys/kernel/random/boot_id";
        // A time namespace shifts the boot clock. A kernel with no such file has none.
        let offsets = fs::read_to_string("/proc/self/timens_offsets").unwrap_or_default();
        let shifts =
            offsets.split_whitespace().filter(|word| word.parse::<i64>().is_ok_and(|shift| shift != 0));
        (path, fs::read(path).map(|id| [id, String::from_iter(shifts).into_bytes()].concat()))
    } else {
        let key = "kern.bootsessionuuid";
        (
            key,
            std::process::Command::new("/usr/sbin/sysctl")
                .args(["-n", key])
                .output()
                .map(|output| output.stdout),
        )
    };
    let id = read.map(|id| String::from_utf8_lossy(&id).trim().to_owned()).ok().filter(|id| !id.is_empty());
    id.ok_or_else(|| misconfigured(format!("SQLite locks need this host's boot id; make {source} readable")))
}

/// Some containers have a boot id of their own. Their clients would each take the others' claims
/// for those of an earlier boot, and enter beside them.
#[cfg(target_os = "linux")]
mod linux {
    use std::hash::Hasher;
    use std::io;

    use nix::fcntl::{FcntlArg, fcntl};
    use nix::libc::{F_RDLCK, F_UNLCK, F_WRLCK, SEEK_SET, flock, off_t};

    use super::*;

    /// How many bytes stand for one file's boots.
    const BOOTS: off_t = 1 << (off_t::BITS / 2 - 1);

    pub(super) fn announce(file: &Path, id: &str) -> Result<File, Error> {
        match try_announce(file, id) {
            Ok(Some(folder)) => Ok(folder),
            Ok(None) => Err(misconfigured(
                "the file is in use under another boot id or boot clock, as some containers have; use a server for these locks",
            )),
            Err(error) => {
                Err(misconfigured(format!("its folder cannot be read ({error}); let this user list it")))
            }
        }
    }

    /// Read-locks the byte of the folder that stands for this file and boot, and looks for locks on the
    /// file's other bytes. Closing a second descriptor of the file itself would drop SQLite's own locks.
    fn try_announce(file: &Path, id: &str) -> io::Result<Option<File>> {
        let file = fs::canonicalize(file)?;
        let folder = File::open(file.parent().unwrap_or(&file))?;
        let first = place(file.file_name().unwrap_or_default().as_encoded_bytes()) * BOOTS;
        let ours = first + place(id.as_bytes());
        let range = |kind: i32, l_start, l_len| flock {
            l_type: kind as _,
            l_whence: SEEK_SET as _,
            l_start,
            l_len,
            l_pid: 0,
        };
        fcntl(&folder, FcntlArg::F_OFD_SETLK(&range(F_RDLCK, ours, 1)))?;
        for (start, end) in [(first, ours), (ours + 1, first + BOOTS)] {
            let mut others = range(F_WRLCK, start, end - start);
            fcntl(&folder, FcntlArg::F_OFD_GETLK(&mut others))?;
            if i32::from(others.l_type) != F_UNLCK {
                return Ok(None);
            }
        }
        Ok(Some(folder))
    }

    /// Never the first or the last, since a range of no bytes would mean all of them.
    fn place(bytes: &[u8]) -> off_t {
        let mut hasher = fnv::FnvHasher::default();
        hasher.write(bytes);
        1 + (hasher.finish() % (BOOTS as u64 - 2)) as off_t
    }

    #[test]
    fn a_file_is_used_under_one_boot_at_a_time() -> anyhow::Result<()> {
        let folder = turnlock_testkit::process::ScratchDir::new()?;
        let [file, other] = ["a.db", "b.db"].map(|name| folder.path().join(name));
        [&file, &other].into_iter().try_for_each(|path| fs::write(path, ""))?;
        let host = [announce(&file, "host")?, announce(&file, "host")?];
        for container in ["one", "two", "three"] {
            assert!(announce(&file, container).unwrap_err().to_string().contains("another boot id"));
        }
        announce(&other, "one")?;
        drop(host);
        announce(&file, "one")?;
        Ok(())
    }
}
