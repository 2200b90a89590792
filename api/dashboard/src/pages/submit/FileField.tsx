import { useCallback } from "react";
import { Field } from "../../ui/inputs";
import type { Chosen } from "./submission";
import type { Form } from "./useForm";

interface FileFieldProps {
  form: Form;
  field: keyof Chosen;
  label: string;
  hint: string;
  accept?: string;
  required?: boolean;
}

/** A file to upload, or the one that was uploaded before. */
export function FileField({ form, field, label, hint, accept, required }: FileFieldProps) {
  const [chosen, uploaded] = [form.chosen[field], form.draft[field]];
  const show = useCallback(
    (input: HTMLInputElement | null) => {
      const files = new DataTransfer();
      if (chosen) files.items.add(chosen);
      if (input && input.files?.[0] !== chosen) input.files = files.files;
    },
    [chosen],
  );
  const choose = (file?: File) => form.keep({ [field]: undefined }, { [field]: file });
  const described = (
    <>
      {uploaded && !chosen
        ? `This sends ${uploaded.name} as it was uploaded before. Choose the file again if it has changed.`
        : hint}{" "}
      {!required && (chosen ?? uploaded) && (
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
        required={required && !uploaded}
        onChange={(event) => choose(event.target.files?.[0])}
      />
    </Field>
  );
}
