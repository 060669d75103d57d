import js from "@eslint/js";
import globals from "globals";

export default [
    js.configs.recommended,
    {
        languageOptions: { globals: globals.browser },
        rules: {
            curly: "error",
            eqeqeq: "error",
            "prefer-const": "error",
            "no-eval": "error",
            // Names and values from databases must stay text.
            "no-restricted-properties": [
                "error",
                ...["innerHTML", "outerHTML", "insertAdjacentHTML", "write"].map((property) => ({ property })),
            ],
        },
    },
    { files: ["tests/**"], languageOptions: { globals: globals.node } },
];
