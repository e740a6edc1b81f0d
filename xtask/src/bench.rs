pub fn prepare(_: Option<String>) -> anyhow::Result<()> {
    Ok(())
}
pub fn run(_: &str) -> anyhow::Result<()> {
    Ok(())
}
