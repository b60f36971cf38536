use super::api_enum;

api_enum!(ExportFormat {
    Cl,
    Clblast,
    ClblastOverride,
    T4,
    Csv,
    Junit,
    Deqp,
    C,
    Header,
    Markdown,
    Suite,
    Library
});
