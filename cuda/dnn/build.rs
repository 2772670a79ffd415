fn main() -> std::io::Result<()> {
    ptxrun_link::replace(&ptxrun_link::libraries::DNN)
}
