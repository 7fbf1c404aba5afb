-- No table changes. The journal has entries and fields that schema 8 cannot read, so its versions must refuse this store.
SELECT 1;
