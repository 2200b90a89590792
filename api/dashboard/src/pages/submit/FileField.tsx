import { useCallback } from "react";
import type { Form } from "../../lib/drafts";
import { Field } from "../../ui/inputs";
import type { Fields } from "./form";

interface FileFieldProps {
  form: Form<Fields>;
  field: "upload" | "weights";
  label: string;
  hint: string;
  accept?: string;
  required?: boolean;
}

/** A file to upload, or the one that was uploaded before. */
export function FileField({ form, field, label, hint, accept, required }: FileFieldProps) {
  const { name, file, digest } = form.values[field] ?? {};
  const show = useCallback(
    (input: HTMLInputElement | null) => {
      const files = new DataTransfer();
      if (file) files.items.add(file);
      if (input && input.files?.[0] !== file) input.files = files.files;
    },
    [file],
  );
  const choose = (file?: File) => form.edit({ [field]: file ? { name: file.name, file } : null });
  const described = (
    <>
      {!name || file
        ? hint
        : digest
          ? `This sends ${name} as uploaded before. Choose the file again if it has changed.`
          : `Choose ${name} again.`}{" "}
      {!required && name && (
        <button type="button" className="link" onClick={() => choose()}>
          Remove
        </button>
      )}
    </>
  );
  return (
    <Field label={label} hint={described}>
      <input
        ref={show}
        type="file"
        accept={accept}
        required={(required || Boolean(name)) && !digest}
        onChange={(event) => choose(event.target.files?.[0])}
      />
    </Field>
  );
}
