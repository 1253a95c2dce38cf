//! Finding the images of a folder, and their labels.

mod names;
mod scan;
mod walk;

#[cfg(feature = "import")]
pub(super) use {
    names::{
        CAPTIONS, has_image_extension, is_metadata, is_picture, portable_name, unread_extension,
    },
    scan::{ImageFile, describe_classes, describe_dangling},
};
pub(crate) use {scan::FolderScan, walk::walk};
