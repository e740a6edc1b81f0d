//! Input beyond the stated limits is refused quickly, and in little memory.
