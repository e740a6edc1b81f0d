//! Spends its time in a generic function of a module.

mod shop {
    #[inline(never)]
    pub fn total<T: Into<u64>>(steps: T) -> u64 {
        (0..steps.into()).fold(1, |state, _| std::hint::black_box(state ^ 5))
    }
}

fn main() {
    println!("{}", shop::total(std::hint::black_box(300_000_000u32)));
}
