//! The test vectors published with RFC 8785.

use runfence::Json;

use crate::read_data;

fn vector(name: &str) -> (String, String) {
    (read_data(&format!("data/jcs/input/{name}.json")), read_data(&format!("data/jcs/output/{name}.json")))
}

#[test]
fn vectors_whose_numbers_fit_a_float_match_byte_for_byte() {
    for name in ["arrays", "french", "structures", "unicode", "weird"] {
        let (input, output) = vector(name);
        assert_eq!(Json::parse(&input).unwrap().as_canonical(), output, "{name}");
    }
}

#[test]
fn the_values_vector_differs_only_in_the_number_that_a_float_rounds() {
    let (input, output) = vector("values");
    let exact = output.replacen("[333333333.3333333,", "[333333333.33333329,", 1);
    assert_ne!(exact, output);
    assert_eq!(Json::parse(&input).unwrap().as_canonical(), exact);
}

#[test]
fn every_published_output_is_its_own_canonical_form() {
    for name in ["arrays", "french", "structures", "unicode", "values", "weird"] {
        let (_, output) = vector(name);
        assert_eq!(Json::parse(&output).unwrap().value().to_canonical(), output, "{name}");
    }
}
