//! Regions that cannot be used, and chips that fail.

use embassy_futures::join::join;
use winddown_core::fixed::{Fate, SendError, Status};
use winddown_flash::Error;

use crate::chip::{Cells, Health, SECTOR};
use crate::device::{Device, SETTINGS, Sample, all, quick, sample};
use crate::reboots::with_backlog;

const ONE: u32 = SECTOR as u32;

fn assert_refused<T: bytemuck::Pod>(device: &Device, region: std::ops::Range<u32>, error: Error) {
    let before = device.cells.borrow().bytes.clone();
    assert_eq!(device.open::<T>(region), Err(error));
    assert!(device.cells.borrow().bytes == before, "a region that was refused was changed");
}

#[test]
fn a_region_that_is_not_three_whole_sectors_of_the_chip_is_refused() {
    let device = Device::new(4, SETTINGS);
    for (start, end) in
        [(0, 0), (0, 2 * ONE), (4, 3 * ONE + 4), (0, 3 * ONE + 4), (2 * ONE, 5 * ONE), (4 * ONE, 0)]
    {
        assert_refused::<Sample>(&device, start..end, Error::Region);
    }
}

#[test]
fn a_region_that_holds_something_else_is_refused_and_left_alone() {
    for address in [0, 40, SECTOR, 3 * SECTOR - 1] {
        let device = Device::new(3, SETTINGS);
        device.cells.borrow_mut().bytes[address] = 0xfe;
        assert_refused::<Sample>(&device, device.region.clone(), Error::Foreign);
    }
}

#[test]
fn a_store_that_something_has_grown_into_is_refused() {
    for sector in 0..4 {
        let device = with_backlog(Device::new(4, SETTINGS), 200);
        device.cells.borrow_mut().bytes[sector * SECTOR..][..100].fill(0x42);
        assert_refused::<Sample>(&device, device.region.clone(), Error::Foreign);
    }
}

#[test]
fn a_store_of_another_layout_is_refused() {
    let device = Device::new(5, SETTINGS);
    device.open::<Sample>(ONE..4 * ONE).unwrap();
    assert_refused::<u32>(&device, ONE..4 * ONE, Error::Layout);
    for region in [ONE..5 * ONE, 0..3 * ONE, 2 * ONE..5 * ONE] {
        assert_refused::<Sample>(&device, region, Error::Layout);
    }
}

#[test]
fn a_store_keeps_to_its_region() {
    let device = Device { region: ONE..4 * ONE, ..Device::new(5, SETTINGS) };
    _ = device.boot(quick, async |boot| {
        boot.store(0..1000).await;
        boot.stop_when_idle().await;
    });
    assert_eq!(device.sent(), all(0..1000));
    let Cells { bytes, erases, .. } = &*device.cells.borrow();
    assert!(erases.iter().map(|&erases| erases > 0).eq([false, true, true, true, false]));
    assert!(bytes[..SECTOR].iter().chain(&bytes[4 * SECTOR..]).all(|&byte| byte == 0xff));
}

#[test]
fn a_damaged_item_is_counted_and_never_started() {
    let device = with_backlog(Device::new(3, SETTINGS), 5);
    let three = sample(3);
    let mut cells = device.cells.borrow_mut();
    let at = cells.bytes.windows(8).rposition(|it| it == bytemuck::bytes_of(&three)).unwrap();
    cells.bytes[at] ^= 0x10;
    drop(cells);
    let torn = device.power_on(quick, async |boot, store| {
        _ = join(boot.run(&SETTINGS, store), boot.stop_when_idle()).await;
        store.torn()
    });
    assert_eq!((torn, device.sent()), (Some(1), vec![0, 1, 2, 4]));
}

#[test]
fn a_chip_that_fails_stops_the_run_and_names_what_was_not_stored() {
    for (health, error) in
        [(Health::Failing, Error::Driver), (Health::Protected, Error::NotWritten)]
    {
        let device = Device::new(3, SETTINGS);
        let report = device.boot(quick, async |boot| {
            boot.store(0..3).await;
            boot.wait(20).await;
            device.set(health);
            assert_eq!(boot.send(sample(3)).await, Err(SendError::Unconfirmed(sample(3))));
        });
        assert_eq!((report.status, report.reason), (Status::Unrecorded, error.into()));
        assert!(report.keys(Fate::Unrecorded).eq([3]));
        _ = device.drain();
        assert_eq!(device.sent(), all(0..3));
    }
}

#[test]
fn no_item_starts_unless_its_mark_is_in_flash() {
    let device = with_backlog(Device::new(3, SETTINGS), 3);
    _ = device.boot(quick, async |boot| boot.brown_out());
    device.set(Health::Protected);
    let report = device.boot(quick, async |_| ());
    assert!(report.status >= Status::Crashed && device.sent().is_empty(), "{report}");
    _ = device.drain();
    assert_eq!(device.sent(), all(0..3));
}
