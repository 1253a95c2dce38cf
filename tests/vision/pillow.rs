//! The evaluation pipeline beside Pillow's, on real photos.

use std::process::Command;

use batchline::vision::{ImageFolder, Images, Layout};
use batchline::{Dataset, KeyedRng};

use crate::common;
use crate::support::*;

#[test]
#[ignore = "needs a Python with Pillow, named by BATCHLINE_PYTHON"]
fn evaluation_agrees_with_pillow_to_under_one_grey_level() {
    let Some(root) = common::shared("data/photos") else { return };
    let folder = ImageFolder::open(root).unwrap();
    let indices = (0..folder.len()).step_by(effort(5, 1));
    let output = Command::new(std::env::var_os("BATCHLINE_PYTHON").unwrap_or("python3".into()))
        .arg(fixture_path("../pillow.py"))
        .args(indices.clone().map(|index| folder.path(index).unwrap()))
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let (images, mut ours) = (Images::eval(224).layout(Layout::Nhwc), vec![0; 224 * 224 * 3]);
    assert_eq!(output.stdout.len(), indices.clone().count() * ours.len());
    let mut worst: f64 = 0.0;
    for (index, theirs) in indices.zip(output.stdout.chunks(ours.len())) {
        images.write(&folder.get(index).unwrap(), &mut KeyedRng::new(0), &mut ours).unwrap();
        assert!(ours.iter().zip(theirs).all(|(a, b)| a.abs_diff(*b) <= 2), "photo {index}");
        worst = worst.max(mean_difference(&ours, theirs));
    }
    println!("the largest mean difference is {worst:.3}");
    assert!(worst < 0.5);
}
