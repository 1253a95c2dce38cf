//! What a file's file system can be relied on for. Outside Linux each counts as a local one.

use std::fs::File;

const FUSE: u32 = 0x6573_5546;
const SMB: [u32; 3] = [0x517b, 0xff53_4d42, 0xfe53_4d42];
const NFS: u32 = 0x6969;
const AFS: [u32; 2] = [0x5346_414f, 0x6b41_4653];
/// Lustre, GPFS, Ceph, BeeGFS, Panasas and WEKA.
const PARALLEL: [u32; 6] =
    [0x0bd0_0bd0, 0x4750_4653, 0x00c3_6400, 0x1983_0326, 0xaad7_aaea, 0x1803_1977];
const FAT: [u32; 2] = [0x4d44, 0x2011_bab0];
/// Sandboxes and virtual machines use it for the host's own disks.
const PLAN_9: u32 = 0x0102_1997;

/// Whether reads depend on a server, or on a program that may be talking to one.
pub(crate) fn is_on_network(file: &File) -> bool {
    is_among(file, &[&[NFS, FUSE], &SMB, &AFS, &PARALLEL])
}

/// Whether a file may get another inode number when the kernel has forgotten it.
pub(super) fn renumbers_inodes(file: &File) -> bool {
    is_among(file, &[&[FUSE, PLAN_9], &SMB, &FAT])
}

fn is_among(file: &File, kinds: &[&[u32]]) -> bool {
    #[cfg(target_os = "linux")]
    {
        let is_listed = |magic| kinds.iter().any(|kind| kind.contains(&magic));
        rustix::fs::fstatfs(file).is_ok_and(|found| is_listed(found.f_type as u32))
    }
    #[cfg(not(target_os = "linux"))]
    {
        let _ = (file, kinds);
        false
    }
}
