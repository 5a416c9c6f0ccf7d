//! Version 1 of the format, against a region that it wrote.

use winddown_flash::Error;

use crate::chip::{Health, SECTOR};
use crate::device::{Device, Radio, SETTINGS, Sample, all, down, quick, stuck};

const VERSION_1: &[u8] = include_bytes!("../fixtures/version-1.bin");

fn fixture() -> Device {
    let device = Device::new(3, SETTINGS);
    device.cells.borrow_mut().bytes.copy_from_slice(VERSION_1);
    device
}

#[test]
fn a_region_of_version_1_opens_whole() {
    let device = fixture();
    _ = device.drain();
    assert_eq!(device.listed(), [500, 501]);
    assert_eq!(device.sent(), [vec![3], all(502..510)].concat());
}

/// If this fails, the format has changed: give it a new version and a new fixture, and keep the old.
#[test]
fn the_same_life_still_writes_the_same_bytes() {
    let device = Device::new(3, SETTINGS);
    let radio = |id| -> Radio {
        match id {
            3 => down(id),
            500.. => stuck(id),
            _ => quick(id),
        }
    };
    _ = device.try_boot(radio, async |boot| {
        for id in 0..510 {
            boot.store(id..id + 1).await;
            boot.wait(100).await;
        }
        device.set(Health::Unpowered);
    });
    assert!(device.cells.borrow().bytes == VERSION_1);
}

#[test]
fn a_later_version_is_refused() {
    let device = fixture();
    for header in device.cells.borrow_mut().bytes.chunks_mut(SECTOR) {
        header[4] = 2;
        let checksum = crc::Crc::<u32>::new(&crc::CRC_32_ISCSI).checksum(&header[..24]);
        header[24..28].copy_from_slice(&checksum.to_le_bytes());
    }
    assert_eq!(device.open::<Sample>(device.region.clone()), Err(Error::Version));
}
