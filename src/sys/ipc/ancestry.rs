//! Names for the things that the ranks of one launch have in common.

pub(crate) use system::{host_name, parent, peer_of};

#[cfg(target_os = "linux")]
mod system {
    use std::fs::read_to_string;

    pub(crate) fn host_name() -> String {
        read_to_string("/proc/sys/kernel/hostname").unwrap_or_default().trim().to_owned()
    }

    /// The parent process.
    pub(crate) fn parent() -> Option<String> {
        process(std::os::unix::process::parent_id())
    }

    /// The process at the other end of an inherited socket.
    pub(crate) fn peer_of(socket: i32) -> Option<String> {
        let peer = crate::sys::ipc::process::credentials(socket).ok()?.pid;
        // Older releases of gVisor answer with the caller's own id.
        process(peer).filter(|_| peer != std::process::id())
    }

    /// The id and the start time, since ids are reused. Id 0 is outside our namespace.
    fn process(pid: u32) -> Option<String> {
        let stat = read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
        let started = stat.rsplit_once(')').and_then(|(_, rest)| rest.split_whitespace().nth(19));
        (pid != 0).then(|| format!("process {pid} {}", started.unwrap_or_default()))
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    pub(crate) fn host_name() -> String {
        String::new()
    }

    pub(crate) fn parent() -> Option<String> {
        #[cfg(unix)]
        return Some(format!("process {}", std::os::unix::process::parent_id()));
        #[cfg(not(unix))]
        None
    }

    pub(crate) fn peer_of(_: i32) -> Option<String> {
        None
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::os::fd::AsRawFd;

    #[test]
    fn a_socket_that_names_this_process_tells_no_job() {
        let (socket, _other_end) = std::os::unix::net::UnixStream::pair().unwrap();
        assert_eq!(super::peer_of(socket.as_raw_fd()), None);
    }
}
