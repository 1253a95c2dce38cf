use super::planes::Rect;
use super::*;
use crate::KeyedRng;

fn jpegs() -> impl Iterator<Item = Vec<u8>> {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/vision/fixtures");
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let paths = paths.filter(|path| path.extension().is_some_and(|end| end == "jpg"));
    paths.map(|path| std::fs::read(path).unwrap())
}

/// Each edge falls on a block's boundary or beside one, where upsampling reaches across.
#[test]
fn regions_at_block_edges_equal_the_whole_on_every_kind_of_processor() {
    let decoder = Decoder::new();
    let mut workspaces = Cpu::all().map(Workspace::new);
    for file in jpegs() {
        let (whole, mut rng) = (decoder.decode(&file).unwrap(), KeyedRng::new(0));
        let index = decoder.seek_index(&file).unwrap().unwrap_or_default();
        let source = decoder.open(&file, &index).unwrap();
        let mut span = |len: usize| {
            let mut edge =
                || ((8 * rng.below(10) + rng.below(5)) as usize).saturating_sub(2).min(len);
            let (a, b) = (edge(), edge());
            (a.min(b).min(len - 1), a.abs_diff(b).max(1))
        };
        for round in 0..36 {
            let ((x, width), (y, height)) = (span(whole.size().0), span(whole.size().1));
            let (workspace, region) = (&mut workspaces[round % 3], Rect { x, y, width, height });
            workspace.decode(&source, region, None).unwrap();
            let expected = whole.crop(x as u32, y as u32, width as u32, height as u32).unwrap();
            assert_eq!(workspace.picture(), expected, "{region:?}");
        }
    }
}

#[test]
fn remembered_indexes_grow_with_what_was_read_and_keep_to_their_limit() {
    let (decoder, mut workspace) = (Decoder::new(), Workspace::new(Cpu::detect()));
    let mut read = |cache: &IndexCache, share: usize| {
        for file in jpegs() {
            let source = decoder.open(&file, &[]).unwrap();
            let (width, height) = source.size();
            workspace.decode(&source, Rect::whole((width, height / share)), Some(cache)).unwrap();
        }
        cache.bytes()
    };
    let roomy = IndexCache::new(usize::MAX);
    let (top, all) = (read(&roomy, 4), read(&roomy, 1));
    assert!(0 < top && top < all);
    assert_eq!([read(&roomy, 4), read(&roomy, 1)], [all; 2]);
    assert!((all / 4..=all / 2).contains(&read(&IndexCache::new(all / 2), 1)));
}
