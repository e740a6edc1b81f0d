export function fromModule() { return 1; }
await null;
