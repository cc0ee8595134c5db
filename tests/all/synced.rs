//! `SyncedArray` against a plain vector. `futhark.rs` runs the same steps with a device.

use dimstack::ElementType::{F32, F64, I32};
use dimstack::{Array, Contents, Location, Program, SyncedArray};

const LENGTH: usize = 6;

fn values(synced: &SyncedArray) -> Vec<f64> {
    synced.get(F64).unwrap().to_vec().unwrap()
}

pub fn agrees_with_a_vector(locations: &[Location], steps: usize) {
    let mut rng = fastrand::Rng::with_seed(5);
    let (whole, mut model) = (SyncedArray::zeros(F32, [LENGTH]).unwrap(), vec![0.0; LENGTH]);
    let views = [
        (whole.clone(), 0..LENGTH),
        (whole.narrow(1..5).unwrap(), 1..5),
        (whole.narrow(1..5).unwrap().narrow(2..4).unwrap(), 3..5),
    ];
    for _ in 0..steps {
        let (synced, range) = &views[rng.usize(..3)];
        let (element, location, value) = (
            [F32, F64, I32][rng.usize(..3)],
            &locations[rng.usize(..locations.len())],
            rng.i32(-9..10),
        );
        let (part, before, step) =
            (&mut model[range.clone()], whole.modification_count(), rng.u8(..8));
        match step {
            0 => synced.get_at(element, location).unwrap(),
            1 => synced.start_transfer(element, location).wait().unwrap(),
            2 => assert_eq!(values(synced), part),
            3 => synced.cast(element, location, Contents::Keep).unwrap(),
            4 => synced.zero().map(|()| part.fill(0.0)).unwrap(),
            5 => synced.fill(value).map(|()| part.fill(value.into())).unwrap(),
            6 => synced
                .write(I32, Contents::Keep, |mut view| view.set([1], value))
                .map(|()| part[1] = value.into())
                .unwrap(),
            _ => {
                part.iter_mut().for_each(|own| *own = rng.i8(..).into());
                synced.copy_from(&SyncedArray::new(part.to_vec().into())).unwrap();
            }
        }
        assert_eq!(whole.modification_count() > before, step > 2);
        if rng.bool() {
            assert_eq!(values(&whole), model);
        }
    }
}

#[test]
fn random_steps() {
    agrees_with_a_vector(&[Location::HOST], 3000);
}

#[test]
fn copies_are_made_only_when_needed() {
    let synced = SyncedArray::zeros(F32, [3]).unwrap();
    assert!(synced.is_zeroing() && synced.head().is_none());
    assert!(synced.get(F64).unwrap().shares_storage(&synced.get(F64).unwrap()));
    assert_eq!(
        (synced.is_zeroing(), synced.head(), synced.copies().len()),
        (false, Some((F32, Location::HOST)), 2)
    );

    // A half has no `i32`, so this succeeds only because nothing is converted.
    synced.fill(0.5).unwrap();
    assert!(synced.cast(I32, &Location::HOST, Contents::Keep).is_err());
    synced.cast(I32, &Location::HOST, Contents::Overwrite).unwrap();
    assert_eq!(synced.copies(), [(I32, Location::HOST)]);

    synced.clear();
    assert!(synced.is_cleared() && synced.get(I32).is_err());
}

#[test]
fn a_changed_input_is_never_stale() {
    let (synced, program) = (
        SyncedArray::new(Array::from(vec![1u8, 2])),
        Program::parse("INPUT x [n]f32 :sum").unwrap(),
    );
    assert_eq!(program.run([("x", &synced)]).unwrap().to_string(), "3.0");
    synced.narrow(1..2).unwrap().fill(9u8).unwrap();
    assert_eq!(program.run([("x", &synced)]).unwrap().to_string(), "10.0");
}
